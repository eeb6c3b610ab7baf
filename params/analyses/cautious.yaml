# 08_decisions for a trial that would rather miss a moment than interrupt in vain.
precision: 0.7
daily_cap: 1
