_target_: deepirt.models.dkt_irt.DKTIRT
name: dkt_irt
d: 100  # hidden units
features: 50
ability_tanh: true
dropout: 0.75
