"""DQN and QRDQN for many rows, with prioritised replay."""
