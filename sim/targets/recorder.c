/* Hooks for the Unicorn emulator, which run on this machine. recorder.py says why they are in C. */
#include <stdint.h>

typedef struct {
    uint32_t *events; /* pairs of an address and a value; every emulated CPU has 32 bits */
    uint32_t count;
    uint32_t capacity;
    void (*empty)(void); /* takes the events away */
    int (*read_register)(void *emulator, int number, void *value);
    int stack_pointer;
} recorder;

static void note(recorder *self, uint64_t address, uint32_t value)
{
    if (self->count == self->capacity) {
        self->empty();
        self->count = 0u;
    }
    self->events[2u * self->count] = (uint32_t)address;
    self->events[2u * self->count + 1u] = value;
    self->count++;
}

void block_sizes(void *emulator, uint64_t address, uint32_t size, recorder *self)
{
    note(self, address, size);
}

void stack_pointers(void *emulator, uint64_t address, uint32_t size, recorder *self)
{
    uint32_t pointer = 0u;
    self->read_register(emulator, self->stack_pointer, &pointer);
    note(self, address, pointer);
}

void access_sizes(void *emulator, int kind, uint64_t address, int size, int64_t value,
                  recorder *self)
{
    note(self, address, (uint32_t)size);
}
