"""Hot spots: connected clusters in noisy or exact counts. It sees no traces."""
