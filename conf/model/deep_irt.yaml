_target_: deepirt.models.deep_irt.DeepIRT
name: deep_irt
N: 20               # memory slots
d: 50               # sets both d_k and d_v
d_k: ${.d}
d_v: ${.d}
features: 50        # the size of f_t in equation 6
ability_tanh: true  # equation 12; the authors' code leaves the tanh out
dropout: 0.0
