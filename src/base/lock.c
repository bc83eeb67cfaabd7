#include "base/lock.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

hd_lock *hd_lock_take(hd_lock *lock)
{
    /* One thread makes the mutex, and marks that by the negated id while the others wait. */
    for (pid_t self = getpid(), seen; (seen = lock->owner) != self; sched_yield()) {
        if (seen != -self && atomic_compare_exchange_strong(&lock->owner, &seen, -self)) {
            pthread_mutex_init(&lock->mutex, NULL);
            lock->owner = self;
            break;
        }
    }
    pthread_mutex_lock(&lock->mutex);
    return lock;
}

void hd_drop_lock(hd_lock **held)
{
    pthread_mutex_unlock(&(*held)->mutex);
}
