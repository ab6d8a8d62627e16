# The paper's profile, for the forms and the nightly sweep.
perceive: {backend: grounding-dino}
reconstruct: {backend: pi3x}
vlm_screen: {enabled: true}
