# Follows the validation loss, or in a refit, the training loss.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
interval: epoch
factor: 0.5
patience: 2
