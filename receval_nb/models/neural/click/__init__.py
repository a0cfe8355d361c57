"""The click models of the CAPE paper, laid out as in FuxiCTR. `nn.click` defines the letters for shapes."""
