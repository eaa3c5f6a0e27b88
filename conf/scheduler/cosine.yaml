# Any class of torch.optim.lr_scheduler works. It steps after each epoch, or with interval=step,
# after each batch.
_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: epoch
T_max: ${trainer.max_epochs}
eta_min: 0.0
