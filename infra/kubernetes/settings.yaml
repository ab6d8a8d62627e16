# Without the teacher: the paper's profile, less its screening. For a cluster without GPUs, delete these lines.
perceive: {backend: grounding-dino}
reconstruct: {backend: pi3x}
vlm_screen: {enabled: false}
