# Any Lightning logger works. This one needs: pip install tensorboard
_target_: pytorch_lightning.loggers.TensorBoardLogger
save_dir: null  # the run directory
name: tensorboard
default_hp_metric: false
