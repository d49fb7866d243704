"""How to compute it: mappings, their cost, and the search for the best one."""
