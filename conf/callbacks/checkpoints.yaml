# Keeps Lightning's checkpoint of every epoch, under lightning/ in the run directory.
checkpoints:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  save_top_k: -1
