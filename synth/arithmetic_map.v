// Yosys techmap rules for smaller comparisons and shifts than its own.

// The borrow of a subtraction. Yosys' own `>` and `<=` also test for equality.
(* techmap_celltype = "$lt $le $gt $ge" *)
module compare_by_borrow(A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CELLTYPE_ = "";
  parameter [A_WIDTH-1:0] _TECHMAP_CONSTMSK_A_ = 0;
  parameter [B_WIDTH-1:0] _TECHMAP_CONSTMSK_B_ = 0;
  localparam WIDTH = A_WIDTH > B_WIDTH ? A_WIDTH : B_WIDTH;
  localparam SWAPS = _TECHMAP_CELLTYPE_ == "$gt" || _TECHMAP_CELLTYPE_ == "$le";
  localparam INVERTS = _TECHMAP_CELLTYPE_ == "$le" || _TECHMAP_CELLTYPE_ == "$ge";
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;
  wire [WIDTH:0] a = {{WIDTH{A_SIGNED && B_SIGNED && A[A_WIDTH-1]}}, A};
  wire [WIDTH:0] b = {{WIDTH{A_SIGNED && B_SIGNED && B[B_WIDTH-1]}}, B};
  wire [WIDTH:0] left = SWAPS ? b : a, right = SWAPS ? a : b;
  wire [WIDTH:0] difference = left - right;
  // Against a constant, plain logic takes a quarter of the LUTs.
  wire [WIDTH:0] is_less;
  assign is_less[0] = 0;
  genvar i;
  for (i = 0; i < WIDTH; i = i + 1)
    assign is_less[i+1] = left[i] == right[i] ? is_less[i] : right[i];
  wire by_logic = left[WIDTH] == right[WIDTH] ? is_less[WIDTH] : left[WIDTH];
  localparam IS_CONSTANT = &_TECHMAP_CONSTMSK_A_ || &_TECHMAP_CONSTMSK_B_;
  wire result = (IS_CONSTANT ? by_logic : difference[WIDTH]) ^ INVERTS;
  assign Y = result;
endmodule

// The longest step comes first, so that the later ones need only the bits near those that are kept.
(* techmap_celltype = "$shr" *)
module shift_coarse_first(A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;
  wire _TECHMAP_FAIL_ = A_SIGNED || B_WIDTH > 16;
  genvar i;
  for (i = 0; i < B_WIDTH && i < 16; i = i + 1) begin : step
    wire [A_WIDTH-1:0] given, shifted;
    if (i == B_WIDTH - 1 || i == 15) assign given = A;
    else assign given = step[i+1].shifted;
    assign shifted = B[i] ? given >> 2 ** i : given;
  end
  assign Y = step[0].shifted;
endmodule
