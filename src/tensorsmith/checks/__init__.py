"""Judge a machine or an artifact: doctor, audit, verify and bench."""
