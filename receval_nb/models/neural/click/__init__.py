"""CAPE's click backbones, in FuxiCTR's layouts. They name their shapes as `nn.click` does."""
