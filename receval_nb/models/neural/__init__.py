"""Neural models from published papers. They need torch, and use the letters for shapes that `nn` defines."""
