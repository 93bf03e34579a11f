"""The two rows that come before the unigrams in a `DeviceTrie`. Neither has any followers.

They are apart from the kernels because those can be imported only where Triton is installed.
"""

ABSENT = 0  # Stands for a suffix that would be longer than the whole history. Its back-off weight is 1.
UNSEEN = 1  # Stands for a suffix that the model lacks. It has the back-off weight that the model gives to those.
FIRST_UNIGRAM = 2
