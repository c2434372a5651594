"""Element, Necto and Nexto: the public bots that others are measured against. Their weights are not in this package."""
