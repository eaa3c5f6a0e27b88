_target_: deepirt.models.dkvmn.DKVMN
name: dkvmn
N: 20               # memory slots
d: 50               # sets both d_k and d_v
d_k: ${.d}
d_v: ${.d}
features: 50        # the size of f_t in equation 6
dropout: 0.0
