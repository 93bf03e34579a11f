"""Gibbs sampling of the seating in a hierarchy of Chinese restaurants."""

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef class Seating:
    """A restaurant for each history and a dish for each row, with all orders in one numbering.

    Each table of a dish is one customer of the dish's `parent`. A unigram's parent is ~word.
    """

    cdef const int64_t[::1] parent, restaurant, first_table
    cdef const double[::1] uniform
    cdef int64_t[::1] customers, tables, restaurant_customers, restaurant_tables
    cdef int32_t[::1] table_sizes
    cdef double[::1] discounts, strengths
    cdef uint64_t random_state

    def __init__(self, hierarchy, uniform, discounts, strengths, uint64_t seed):
        self.parent, self.restaurant, self.first_table = hierarchy.parent, hierarchy.restaurant, hierarchy.first_table
        self.customers, self.tables, self.table_sizes = hierarchy.customers, hierarchy.tables, hierarchy.table_sizes
        self.restaurant_customers = hierarchy.restaurant_customers
        self.restaurant_tables = hierarchy.restaurant_tables
        self.uniform, self.discounts, self.strengths, self.random_state = uniform, discounts, strengths, seed

    cdef inline double random(self) noexcept nogil:
        """Uniform in [0, 1), by SplitMix64."""
        self.random_state += 0x9E3779B97F4A7C15ULL
        cdef uint64_t bits = self.random_state
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
        return <int64_t>((bits ^ bits >> 31) >> 11) * (1.0 / 9007199254740992.0)

    cdef double probability(self, int64_t dish, int level) noexcept nogil:
        if dish < 0:
            return self.uniform[~dish]
        cdef int64_t place = self.restaurant[dish]
        cdef double lower = self.probability(self.parent[dish], level - 1)
        cdef double discount = self.discounts[level], strength = self.strengths[level]
        if self.restaurant_customers[place] == 0:
            return lower
        return (
            self.customers[dish] - discount * self.tables[dish]
            + (strength + discount * self.restaurant_tables[place]) * lower
        ) / (strength + self.restaurant_customers[place])

    cdef inline int64_t table_at(self, int64_t dish, double point, double discount) noexcept nogil:
        """The table that `point` falls on, when each is as long as its size less the discount."""
        cdef int64_t table = self.first_table[dish], last = table + self.tables[dish] - 1
        while table < last:
            point -= self.table_sizes[table] - discount
            if point < 0:
                break
            table += 1
        return table

    cdef void leave(self, int64_t dish) noexcept nogil:
        cdef int64_t table = self.table_at(dish, self.random() * self.customers[dish], 0)
        self.customers[dish] -= 1
        self.restaurant_customers[self.restaurant[dish]] -= 1
        self.table_sizes[table] -= 1
        if self.table_sizes[table] == 0:
            self.tables[dish] -= 1
            self.restaurant_tables[self.restaurant[dish]] -= 1
            self.table_sizes[table] = self.table_sizes[self.first_table[dish] + self.tables[dish]]
            self.table_sizes[self.first_table[dish] + self.tables[dish]] = 0
            if self.parent[dish] >= 0:
                self.leave(self.parent[dish])

    cdef void sit(self, int64_t dish, int level) noexcept nogil:
        cdef int64_t place = self.restaurant[dish]
        cdef double discount = self.discounts[level]
        cdef double old = self.customers[dish] - discount * self.tables[dish]
        cdef double new = self.strengths[level] + discount * self.restaurant_tables[place]
        cdef double point = self.random() * (old + new * self.probability(self.parent[dish], level - 1))
        if point < old:
            self.table_sizes[self.table_at(dish, point, discount)] += 1
        else:
            self.table_sizes[self.first_table[dish] + self.tables[dish]] = 1
            self.tables[dish] += 1
            self.restaurant_tables[place] += 1
            if self.parent[dish] >= 0:
                self.sit(self.parent[dish], level - 1)
        self.customers[dish] += 1
        self.restaurant_customers[place] += 1

    def reseat(self, int level, int64_t start, int64_t stop):
        """Seat the customers of these dishes afresh. One who is alone has no choice."""
        cdef int64_t dish
        with nogil:
            for dish in range(start, stop):
                if self.customers[dish] > 1:
                    for _ in range(self.customers[dish]):
                        self.leave(dish)
                        self.sit(dish, level)
