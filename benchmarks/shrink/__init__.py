"""`skills shrink` on padded referee skills, beside two plainer methods."""
