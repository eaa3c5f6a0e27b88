# Arguments of wandb.init. history.csv is written either way.
mode: offline  # online sends settings and per-epoch figures to W&B
project: deepirt
entity: null
name: null
group: null
job_type: null
tags: []
