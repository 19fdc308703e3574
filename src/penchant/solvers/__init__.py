"""The methods: for each, its settings and the step of one epoch. They know no raw ids."""
