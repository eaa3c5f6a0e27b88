# Lightning's own arguments. Add any other with a plus: +trainer.accumulate_grad_batches=2
# auto is CUDA where Triton launches, and otherwise the CPU.
accelerator: auto
devices: 1
max_epochs: 100
gradient_clip_val: 10.0
num_sanity_val_steps: 0
enable_progress_bar: true
