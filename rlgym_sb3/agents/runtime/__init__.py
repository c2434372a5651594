"""What runs inside an exported bot, which has a copy of it and of all that it imports. It needs no torch or Rust."""
