"""What a few-shot method is, and the base of each family of them."""
