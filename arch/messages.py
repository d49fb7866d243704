"""MAVeC's 64-bit message."""

from enum import IntEnum

# From bit 0.
FIELD_BITS = {"opcode": 4, "destination": 12, "value": 32, "next_opcode": 4, "next_destination": 12}
# A destination counts the hops left: down in its low half, and to the right in its high half.
HOP_BITS = 6
# As hops to the right: never counted down, so the message leaves by the array's edge.
TO_THE_EDGE = 2**HOP_BITS - 1


class Opcode(IntEnum):
    """`value` is the message's, and `held` the site's. A result leaves by the site's programmed route."""

    NONE = 0
    # For the next fold: hold `value`, and take the message's next opcode and destination as the route.
    PROGRAM = 1
    # The same, for a site that holds no weight.
    ROUTE = 2
    # By multicast: start the next fold. A site that was not programmed for it falls idle.
    COMMIT = 3
    # Hold `value` at once.
    UPDATE = 4
    # value + held
    ADD = 5
    # value - held
    SUBTRACT = 6
    # value × held
    MULTIPLY = 7
    # value + the product of the multicast MULTIPLY that this message meets
    MULTIPLY_ADD = 8
    # The larger of value and zero.
    RELU = 9
    # The larger of value and held.
    COMPARE = 10
    # By multicast: COMMIT, and then MULTIPLY.
    COMMIT_MULTIPLY = 11


def destination(*, right: int = 0, down: int = 0) -> int:
    return right << HOP_BITS | down


def encode(**fields: int) -> int:
    message, offset = 0, 0
    for name, bits in FIELD_BITS.items():
        message, offset = message | fields.get(name, 0) << offset, offset + bits
    return message


def decode(message: int) -> dict[str, int]:
    fields = {}
    for name, bits in FIELD_BITS.items():
        message, fields[name] = divmod(message, 1 << bits)
    return fields
