"""The back end for any RLGym env: Python matches in worker processes, over shared memory."""
