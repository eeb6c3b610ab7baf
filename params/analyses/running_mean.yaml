# Judge each answer against the mean of those before it. The results go to a folder of their own.
state_rule: running_mean
