"""Working inside other tools: the kenlm module's surface, and corpus filtering."""
