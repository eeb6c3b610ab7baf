# A small synthetic cohort.
study: demo
