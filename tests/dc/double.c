/* Stands in for libibverbs and libmlx5. It is compiled against their headers, and refuses what the hardware refuses.
 * The devices are mlx5_0 (RoCE), mlx5_1 (InfiniBand) and rxe0 (no DC), each with one port. */
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEVICES = 3, INFINIBAND = 1, SOFTWARE = 2, LID = 0x2a, SLOTS = 1024, MTU = IBV_MTU_1024 };
/* What the initiator is told. */
enum { DONE, NO_ROUTE, NO_TARGET, WRONG_DC_KEY, NO_REGION, OUT_OF_BOUNDS, NO_RIGHT };

/* Switches, which a test finds by name. The first two are bit masks, and the next three are errno values. */
_Atomic long ports_down, gids_hidden, target_error, register_error, deregister_error, devices_hidden, connectionless;
_Atomic long dmabuf_error, list_error, domain_error;
/* A bit mask of the devices whose GIDs are on the loopback interface. */
_Atomic long on_loopback;
/* The same for those that have 127.0.0.1 at the end of their table. The next two are added to each GID and LID. */
_Atomic long on_route, gid_shift, lid_shift;
/* Two errno values, and the status with which a bind completes. */
_Atomic long fork_init_error, window_error, bind_status, fork_status = IBV_FORK_UNNEEDED;
/* What the double has seen. A bound window counts as exposed. */
_Atomic long regions_made, binds, relaxed_reads, relaxed_writes;
_Atomic long devices_opened, devices_closed, targets_made, ring_queues_made, regions_exposed, traffic_class, service_level;

struct context { struct ibv_context public; int index, events; };
/* `bytes` is where the memory at the region's address really is. */
struct region { struct ibv_mr public; int access; char *bytes; };
struct memory_window { struct ibv_mw public; struct ibv_mw_bind_info bound; };
struct queue { struct ibv_cq public; _Atomic int completions; };
struct queue_pair { struct ibv_qp public; int access, gid_index; uint64_t dc_key; };

static struct ibv_device devices[DEVICES] = {{.name = "mlx5_0"}, {.name = "mlx5_1"}, {.name = "rxe0"}};
static struct context contexts[DEVICES];
static struct region *regions[SLOTS];
static struct memory_window *windows[SLOTS];
static struct queue_pair *queue_pairs[SLOTS];
static struct ibv_cq *_Atomic latest_ring_queue;
static _Atomic uint32_t serial = 0x7a00;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The best comes neither first nor last, and there is a gap. */
static const struct { int type; const char *address; } gids[] = {
    {IBV_GID_TYPE_ROCE_V1, "fe80::10"},          {IBV_GID_TYPE_ROCE_V1, "::ffff:192.0.2.11"},
    {IBV_GID_TYPE_ROCE_V2, "fe80::12"},          {0, NULL},
    {IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.14"}, {IBV_GID_TYPE_ROCE_V2, "2001:db8::15"},
    {IBV_GID_TYPE_ROCE_V2, NULL},
};
enum { GIDS = sizeof gids / sizeof *gids };

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCK __attribute__((cleanup(unlock))) pthread_mutex_t *held = (pthread_mutex_lock(&mutex), &mutex)
#define FIND(table, condition) ({ int i = 0; while (i < SLOTS && !(table[i] && (condition))) i++; i < SLOTS ? i : -1; })
#define INSERT(table, item) do { int i = 0; while (table[i]) if (++i == SLOTS) abort(); table[i] = item; } while (0)

static void *fail(int error) { errno = error; return NULL; }
static int index_of(struct ibv_context *context) { return ((struct context *)context)->index; }
static int is_down(struct ibv_context *context) { return ports_down >> index_of(context) & 1; }
static int lid_of(struct ibv_context *context) { return index_of(context) == INFINIBAND ? LID + lid_shift : 0; }
static int req_notify_cq(struct ibv_cq *cq, int solicited_only) { return 0; }
static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *request);
static int dealloc_mw(struct ibv_mw *mw);

/* Only a bind ever completes. */
static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions) {
    struct queue *queue = (struct queue *)cq;
    if (!queue->completions) return 0;
    queue->completions--;
    *completions = (struct ibv_wc){.status = bind_status, .opcode = IBV_WC_BIND_MW};
    return 1;
}

enum ibv_fork_status ibv_is_fork_initialized(void) { return fork_status; }

int ibv_fork_init(void) {
    if (fork_status == IBV_FORK_DISABLED && !fork_init_error) fork_status = IBV_FORK_ENABLED;
    return fork_init_error;
}

struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device *list[] = {devices, devices + 1, devices + 2, NULL};
    if (list_error) return fail(list_error);
    *count = devices_hidden ? 0 : DEVICES;
    return list + DEVICES - *count;
}

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
bool mlx5dv_is_supported(struct ibv_device *device) { return device != devices + SOFTWARE; }
const char *ibv_wc_status_str(enum ibv_wc_status status) { return "a status"; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    int index = device - devices, ends[2];
    if (pipe(ends)) return NULL;
    devices_opened++;
    struct ibv_context_ops ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq};
    ops.alloc_mw = alloc_mw, ops.bind_mw = bind_mw, ops.dealloc_mw = dealloc_mw;
    contexts[index] = (struct context){{.device = device, .ops = ops, .async_fd = ends[0]}, index, ends[1]};
    return &contexts[index].public;
}

int ibv_close_device(struct ibv_context *context) {
    devices_closed++;
    return close(context->async_fd) | close(((struct context *)context)->events);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes) {
    *attributes = (struct ibv_device_attr){.vendor_id = index_of(context) == SOFTWARE ? 0xffffff : 0x02c9};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out) {
    struct ibv_port_attr *attributes = (struct ibv_port_attr *)out;
    int infiniband = index_of(context) == INFINIBAND;
    if (port != 1) return EINVAL;
    attributes->state = is_down(context) ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
    attributes->max_mtu = IBV_MTU_4096;
    attributes->active_mtu = (enum ibv_mtu)MTU;
    attributes->gid_tbl_len = infiniband ? 1 : GIDS;
    attributes->max_msg_sz = 1 << 30;
    attributes->lid = lid_of(context);
    attributes->link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
                      uint32_t flags, size_t size) {
    int infiniband = index_of(context) == INFINIBAND;
    if (port != 1 || flags || size < sizeof *entry || index >= (infiniband ? 1 : GIDS)) return EINVAL;
    const char *address = index == GIDS - 1 && on_route >> index_of(context) & 1 ? "::ffff:127.0.0.1" : gids[index].address;
    if (!address || gids_hidden >> index & 1) return ENODATA;
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port};
    entry->ndev_ifindex = on_loopback >> index_of(context) & 1;
    entry->gid_type = infiniband ? IBV_GID_TYPE_IB : gids[index].type;
    inet_pton(AF_INET6, infiniband ? "fe80::2:c903:1:2345" : address, entry->gid.raw);
    entry->gid.raw[15] += gid_shift;
    return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    return read(context->async_fd, event, sizeof *event) == sizeof *event ? 0 : -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) {}

const char *ibv_event_type_str(enum ibv_event_type type) {
    return type == IBV_EVENT_PORT_ERR ? "port error" : type == IBV_EVENT_DEVICE_FATAL ? "device fatal" : "QP error";
}

#define NEW(type, ...) memcpy(malloc(sizeof(struct type)), &(struct type){__VA_ARGS__}, sizeof(struct type))

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    return domain_error ? fail(domain_error) : NEW(ibv_pd, .context = context);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    return NEW(ibv_comp_channel, .context = context, .fd = eventfd(0, EFD_CLOEXEC));
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return close(channel->fd), free(channel), 0; }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cookie, struct ibv_comp_channel *channel,
                             int vector) {
    if (depth < 1) return fail(EINVAL);
    struct ibv_cq *made = NEW(queue, {.context = context, .channel = channel, .cqe = depth});
    /* A target's has one entry, and so has a binder's. */
    if (depth > 1) latest_ring_queue = made;
    ring_queues_made += depth > 1;
    return made;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
    LOCK;
    if (FIND(queue_pairs, queue_pairs[i]->public.recv_cq == cq) >= 0) abort();
    return free(cq), 0;
}

/* A target is passive, so no ring is ever woken. */
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cookie) { return errno = EAGAIN, -1; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init) {
    return init->attr.max_wr && init->attr.max_sge ? NEW(ibv_srq, .context = pd->context, .pd = pd) : fail(EINVAL);
}

int ibv_destroy_srq(struct ibv_srq *srq) {
    LOCK;
    if (FIND(queue_pairs, queue_pairs[i]->public.srq == srq) >= 0) abort();
    return free(srq), 0;
}

static int is_exposed(int access) { return !!(access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)); }

/* What libibverbs does to a region's pages once ibv_fork_init has run. */
static void advise(struct ibv_mr *mr, int advice) {
    size_t skew = (uintptr_t)mr->addr % 4096;
    if (fork_status == IBV_FORK_ENABLED) madvise((char *)mr->addr - skew, skew + mr->length, advice);
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *address, size_t len, int access, char *bytes) {
    LOCK;
    if (register_error) return fail(register_error);
    if (!len || (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE))) return fail(EINVAL);
    struct ibv_mr public = {.context = pd->context, .pd = pd, .addr = address, .length = len};
    public.lkey = ++serial;
    public.rkey = public.lkey | 1u << 31;
    struct region *region = NEW(region, public, access, bytes);
    INSERT(regions, region);
    advise(&region->public, MADV_DONTFORK);
    regions_made++;
    regions_exposed += is_exposed(access);
    return &region->public;
}

/* The kernel cannot pin what it cannot read. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t len, uint64_t iova, unsigned access) {
    int ends[2];
    if (iova != (uintptr_t)address) return fail(EINVAL);
    if (pipe(ends)) return NULL;
    bool readable = !len || write(ends[1], address, 1) == 1;
    close(ends[0]), close(ends[1]);
    return readable ? add_region(pd, address, len, access, address) : fail(EFAULT);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t len, int access) {
    if (access & IBV_ACCESS_OPTIONAL_RANGE) return fail(EINVAL);
    return ibv_reg_mr_iova2(pd, address, len, (uintptr_t)address, access);
}

/* Takes what the GPU doubles export: a file that says where the bytes are, and how many. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len, uint64_t address, int fd, int access) {
    struct { char *bytes; uint64_t len; } exported;
    if (dmabuf_error) return fail(dmabuf_error);
    if (pread(fd, &exported, sizeof exported, 0) != sizeof exported) return fail(EBADF);
    if (offset > exported.len || len > exported.len - offset || (offset ^ address) % 4096) return fail(EINVAL);
    /* The kernel takes no other flag for a dma-buf, so there are no windows on one. */
    int allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    if (access & ~(allowed | IBV_ACCESS_RELAXED_ORDERING)) return fail(EINVAL);
    return add_region(pd, (void *)(uintptr_t)address, len, access, exported.bytes + offset);
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    LOCK;
    int slot = FIND(regions, &regions[i]->public == mr);
    if (slot < 0) abort();
    if (deregister_error) return deregister_error;
    if (FIND(windows, windows[i]->bound.mr == mr) >= 0) abort();
    advise(mr, MADV_DOFORK);
    regions_exposed -= is_exposed(regions[slot]->access);
    regions[slot] = NULL;
    return free(mr), 0;
}

/* One of type 2 would work only through the queue pair that binds it, and never through a target. */
static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type) {
    LOCK;
    if (window_error || type != IBV_MW_TYPE_1) return fail(window_error ?: EOPNOTSUPP);
    struct memory_window *made = NEW(memory_window, {.context = pd->context, .pd = pd, .rkey = ++serial << 8});
    INSERT(windows, made);
    return &made->public;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *request) {
    LOCK;
    struct ibv_mw_bind_info to = request->bind_info;
    int access = ((struct region *)to.mr)->access;
    uint64_t offset = to.addr - (uintptr_t)to.mr->addr;
    if (qp->state != IBV_QPS_RTS || qp->pd != mw->pd || to.mr->pd != mw->pd) return EINVAL;
    if (!(access & IBV_ACCESS_MW_BIND) || offset > to.mr->length || to.length > to.mr->length - offset) return EINVAL;
    if (to.mw_access_flags & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
    mw->rkey = ibv_inc_rkey(mw->rkey);
    if (!bind_status) ((struct memory_window *)mw)->bound = to, regions_exposed++;
    binds++;
    ((struct queue *)qp->recv_cq)->completions += !!(request->send_flags & IBV_SEND_SIGNALED);
    return 0;
}

static int dealloc_mw(struct ibv_mw *mw) {
    LOCK;
    int slot = FIND(windows, &windows[i]->public == mw);
    if (slot < 0) abort();
    if (deregister_error) return deregister_error;
    regions_exposed -= !!windows[slot]->bound.mr;
    windows[slot] = NULL;
    return free(mw), 0;
}

static struct ibv_qp *add_queue_pair(struct ibv_qp public, uint64_t dc_key) {
    LOCK;
    struct queue_pair *made = NEW(queue_pair, public, .dc_key = dc_key);
    INSERT(queue_pairs, made);
    return &made->public;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init) {
    if (init->qp_type != IBV_QPT_RC || !init->send_cq || !init->recv_cq) return fail(EINVAL);
    struct ibv_qp public = {.context = pd->context, .pd = pd, .recv_cq = init->recv_cq, .qp_type = IBV_QPT_RC};
    public.qp_num = ++serial;
    return add_queue_pair(public, 0);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                struct mlx5dv_qp_init_attr *vendor) {
    if (target_error || index_of(context) == SOFTWARE) return fail(target_error ? target_error : EOPNOTSUPP);
    if (init->qp_type != IBV_QPT_DRIVER || init->comp_mask != IBV_QP_INIT_ATTR_PD || !init->pd || !init->srq ||
        !init->recv_cq || init->pd->context != context || vendor->comp_mask != MLX5DV_QP_INIT_ATTR_MASK_DC ||
        vendor->dc_init_attr.dc_type != MLX5DV_DCTYPE_DCT)
        return fail(EINVAL);
    targets_made++;
    struct ibv_qp public = {.context = context, .pd = init->pd, .recv_cq = init->recv_cq, .srq = init->srq};
    public.qp_type = IBV_QPT_DRIVER;
    return add_queue_pair(public, vendor->dc_init_attr.dct_access_key);
}

/* No server here connects, so only a target gets past INIT, or a queue pair that is its own peer.
 * A target has its number from RTR on, and has no RTS. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask) {
    LOCK;
    struct queue_pair *own = (struct queue_pair *)qp;
    struct ibv_ah_attr *route = &to->ah_attr;
    struct ibv_gid_entry gid;
    if (qp->state == IBV_QPS_RESET && to->qp_state == IBV_QPS_INIT) {
        if (mask != (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) return EINVAL;
        if (to->port_num != 1 || to->pkey_index) return EINVAL;
        own->access = to->qp_access_flags;
    } else if (qp->state == IBV_QPS_INIT && to->qp_state == IBV_QPS_RTR && qp->qp_type == IBV_QPT_DRIVER) {
        if (mask != (IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU)) return EINVAL;
        if ((int)to->path_mtu != MTU || !route->is_global || !route->grh.hop_limit) return EINVAL;
        if (_ibv_query_gid_ex(qp->context, route->port_num, route->grh.sgid_index, &gid, 0, sizeof gid)) return EINVAL;
        own->gid_index = route->grh.sgid_index;
        traffic_class = route->grh.traffic_class;
        service_level = route->sl;
        qp->qp_num = ++serial;
    } else if (qp->state == IBV_QPS_INIT && to->qp_state == IBV_QPS_RTR) {
        if (_ibv_query_gid_ex(qp->context, route->port_num, route->grh.sgid_index, &gid, 0, sizeof gid)) return EINVAL;
        if (to->dest_qp_num != qp->qp_num || memcmp(&gid.gid, &route->grh.dgid, sizeof gid.gid)) return EINVAL;
    } else if (qp->state == IBV_QPS_RTR && to->qp_state == IBV_QPS_RTS) {
        if (qp->qp_type != IBV_QPT_RC) return EINVAL;
    } else if (to->qp_state != IBV_QPS_ERR || mask != IBV_QP_STATE) {
        return EINVAL;
    }
    qp->state = to->qp_state;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    LOCK;
    int slot = FIND(queue_pairs, &queue_pairs[i]->public == qp);
    if (slot < 0) abort();
    queue_pairs[slot] = NULL;
    return free(qp), 0;
}

/* What a server knows: a token's fields, and its own DC key. */
struct window { uint64_t address, len, dc_key; uint32_t rkey, number; uint16_t lid; uint8_t gid[16]; };

/* The initiator: writes `local` to the window's address, or reads from there into it. */
int initiate(const struct window *window, void *local, size_t len, bool writes) {
    LOCK;
    int slot = FIND(queue_pairs, window->number && queue_pairs[i]->public.qp_num == window->number);
    if (slot < 0) return NO_TARGET;
    struct queue_pair *target = queue_pairs[slot];
    struct ibv_context *context = target->public.context;
    struct ibv_gid_entry own;
    if (is_down(context) || window->lid != lid_of(context)) return NO_ROUTE;
    if (target->public.qp_type == IBV_QPT_DRIVER) {
        if (target->public.state != IBV_QPS_RTR) return NO_TARGET;
        if (_ibv_query_gid_ex(context, 1, target->gid_index, &own, 0, sizeof own)) return NO_ROUTE;
        if (memcmp(own.gid.raw, window->gid, sizeof own.gid.raw)) return NO_ROUTE;
        if (window->dc_key != target->dc_key) return WRONG_DC_KEY;
    } else if (!connectionless) {
        return NO_TARGET;
    }

    struct ibv_mw_bind_info open = {0};
    if ((slot = FIND(regions, regions[i]->public.rkey == window->rkey)) >= 0) {
        struct ibv_mr *mr = &regions[slot]->public;
        open = (struct ibv_mw_bind_info){mr, (uintptr_t)mr->addr, mr->length, regions[slot]->access};
    } else if ((slot = FIND(windows, windows[i]->public.rkey == window->rkey)) >= 0) {
        open = windows[slot]->bound;
    }
    if (!open.mr || open.mr->pd != target->public.pd) return NO_REGION;
    uint64_t offset = window->address - open.addr;
    if (offset > open.length || len > open.length - offset) return OUT_OF_BOUNDS;
    if (!(open.mw_access_flags & target->access & (writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ)))
        return NO_RIGHT;
    struct region *region = (struct region *)open.mr;
    *(writes ? &relaxed_writes : &relaxed_reads) += !!(region->access & IBV_ACCESS_RELAXED_ORDERING);
    void *remote = region->bytes + (window->address - (uintptr_t)open.mr->addr);
    memcpy(writes ? remote : local, writes ? local : remote, len);
    return DONE;
}

static void report(struct ibv_async_event event) {
    if (write(contexts[0].events, &event, sizeof event) != sizeof event) abort();
}

static struct ibv_qp *live_target(void) {
    LOCK;
    int slot = FIND(queue_pairs, queue_pairs[i]->public.state == IBV_QPS_RTR);
    if (slot < 0) abort();
    return &queue_pairs[slot]->public;
}

/* Events of mlx5_0. */
void lose_device(void) { report((struct ibv_async_event){{0}, IBV_EVENT_DEVICE_FATAL}); }
void announce_gids(void) { report((struct ibv_async_event){{.port_num = 1}, IBV_EVENT_GID_CHANGE}); }
void overrun_queue(void) { report((struct ibv_async_event){{.cq = latest_ring_queue}, IBV_EVENT_CQ_ERR}); }
void blame_target(void) { report((struct ibv_async_event){{.qp = live_target()}, IBV_EVENT_QP_ACCESS_ERR}); }

void lose_port(void) {
    ports_down |= 1;
    report((struct ibv_async_event){{.port_num = 1}, IBV_EVENT_PORT_ERR});
}

void lose_target(void) {
    struct ibv_qp *target = live_target();
    target->state = IBV_QPS_ERR;
    report((struct ibv_async_event){{.qp = target}, IBV_EVENT_QP_FATAL});
}
