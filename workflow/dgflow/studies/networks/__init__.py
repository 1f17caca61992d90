"""The results, tables and figures that the studies which train networks have in common."""
