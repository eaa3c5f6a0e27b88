"""Faster ways to what `forward` computes. Each proves itself equal to it before it is used."""
