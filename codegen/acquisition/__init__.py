"""How the ECU's inputs reach the stages."""
