"""What a label and an answer are: how they are read, decided and scored."""
