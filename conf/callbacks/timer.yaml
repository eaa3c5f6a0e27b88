# Stops training after this long, and keeps the best epoch so far.
timer:
  _target_: pytorch_lightning.callbacks.Timer
  duration: {minutes: 10}
  interval: epoch
