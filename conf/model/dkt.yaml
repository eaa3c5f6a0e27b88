_target_: deepirt.models.dkt.DKT
name: dkt
d: 100  # hidden units
dropout: 0.75
