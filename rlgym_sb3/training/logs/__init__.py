"""Where a run reports to: the console, CSV, TensorBoard, and Weights & Biases."""
