"""What the answers themselves say of items, students and skills. It needs no trained model."""
