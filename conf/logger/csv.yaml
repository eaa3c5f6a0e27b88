# history.csv alone.
mode: disabled
