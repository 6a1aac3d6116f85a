"""From observations to intervals, verdicts and ranks. Pure: numbers in, numbers out."""
