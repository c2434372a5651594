"""Writes an agent for programs that have neither SB3 nor this package: as an RLBot bot, or as ONNX."""
