"""Yudelson's (2016) study on any log: do students or skills matter more in BKT?"""
