"""From a mapping to descriptors, memory images and a run on a device."""
