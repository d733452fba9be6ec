"""Connected clusters in noisy or exact counts. See docs/hot-spots.md."""
