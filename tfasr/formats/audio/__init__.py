"""Audio and video files, and samples in memory."""
