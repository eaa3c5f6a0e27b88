"""Readers, one answer log, student splits and ragged batches."""
