"""What the tiering tests share."""
