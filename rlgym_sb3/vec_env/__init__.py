"""SB3's VecEnv contract, implemented once for both back ends."""
