"""RIFE in its fused form. Private."""
