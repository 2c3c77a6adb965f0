//! Safe code that would undo the isolation, and that must not compile in the image.
//!
//! The first example of each item is the right way, and compiles with the same imports and
//! arguments as the attempts after it. `make forbidden` runs them. A build of the whole workspace
//! turns the feature `unchecked` on, so there this crate is empty.

#![cfg(feature = "as-image")]

const _: () = assert!(!ringfence_base::UNCHECKED, "build this crate alone, with `make forbidden`");

/// A driver maps its own BARs.
///
/// ```
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint) {
///     let _ = pci.map_bar(0, 4096);
///     let _ = pci.read_config32(4);
/// }
/// ```
///
/// It has no platform with which to map others, such as the IOMMU's.
///
/// ```compile_fail,E0616
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint) {
///     let _ = pci.platform.claim("a driver", 0xfed9_0000, 4096);
/// }
/// ```
///
/// It cannot reach the function behind its endpoint, which leads to the bridges.
///
/// ```compile_fail,E0616
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint) {
///     pci.function.bridges().for_each(Function::disable_bus_master);
/// }
/// ```
///
/// It cannot write to configuration space, where the bus master bit is.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint) {
///     pci.config().write16(4, 0b110);
/// }
/// ```
pub struct DriverRegisters;

/// Bus mastering takes a permit.
///
/// ```
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint, function: Function, permit: DmaPermit) {
///     let _ = pci.enable_bus_master(&permit);
///     function.enable_bus_master(&permit);
/// }
/// ```
///
/// Safe code cannot make one.
///
/// ```compile_fail,E0133
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint, function: Function, permit: DmaPermit) {
///     let _ = pci.enable_bus_master(&DmaPermit::new(pci.address()));
/// }
/// ```
///
/// The owner of the bus cannot set the bit by hand either.
///
/// ```compile_fail,E0624
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// fn attempt(pci: Endpoint, function: Function, permit: DmaPermit) {
///     function.config().write16(4, 0b110);
/// }
/// ```
pub struct BusMastering;

/// The bus is scanned on the one platform, and a driver is opened on an endpoint.
///
/// ```
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let bus = Bus::enumerate(&platform, &[]);
///     let _ = Nic::open(bus.endpoint(&function), settings);
/// }
/// ```
///
/// A second platform would know none of the claims.
///
/// ```compile_fail,E0133
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let _ = Platform::new(machine);
/// }
/// ```
///
/// So would one made without the promise.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let _ = Platform::unchecked(machine);
/// }
/// ```
///
/// The signatures that take a machine are gone.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let _ = Bus::scan(machine, &[]);
/// }
/// ```
///
/// That includes the driver's.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let _ = Nic::new(function, machine, settings);
/// }
/// ```
///
/// Chipset registers, which may lie in configuration space, are for the kernel.
///
/// ```compile_fail,E0133
/// # use ringfence_base::*;
/// # use ringfence_drivers::{nic::*, pci::*};
/// # use std::sync::Arc;
/// fn attempt(platform: Platform, machine: Arc<dyn Machine>, function: Function, settings: Settings) {
///     let _ = platform.share("a watchdog", 0xe000_0004, 2);
/// }
/// ```
pub struct OnePlatform;

/// DMA memory comes from the platform.
///
/// ```
/// # use ringfence_base::*;
/// # use std::ptr::NonNull;
/// fn attempt(platform: Platform, domain: &dyn Mapper, start: NonNull<u8>) {
///     let _ = platform.pool::<DeviceWrites>(4096, 4096, None).unwrap().grant(domain);
/// }
/// ```
///
/// Memory with a physical address of the caller's choice could be the kernel's.
///
/// ```compile_fail,E0433
/// # use ringfence_base::*;
/// # use std::ptr::NonNull;
/// fn attempt(platform: Platform, domain: &dyn Mapper, start: NonNull<u8>) {
///     let _ = domain.map(&HostMemory::new(0x10_0000).allocate(4096, 4096), Access::Write);
/// }
/// ```
///
/// Naming the address outright is unsafe.
///
/// ```compile_fail,E0133
/// # use ringfence_base::*;
/// # use std::ptr::NonNull;
/// fn attempt(platform: Platform, domain: &dyn Mapper, start: NonNull<u8>) {
///     let _ = domain.map(&Pages::new(start, 0x10_0000, 4096), Access::Write);
/// }
/// ```
///
/// A number does not become a device address.
///
/// ```compile_fail,E0423
/// # use ringfence_base::*;
/// # use std::ptr::NonNull;
/// fn attempt(platform: Platform, domain: &dyn Mapper, start: NonNull<u8>) {
///     let _ = domain.unmap(Iova(0x10_0000), 4096);
/// }
/// ```
pub struct PhysicalAddresses;

/// A pool's type chooses its permission.
///
/// ```
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, pages: Pages, domain: &dyn Mapper) {
///     let _ = pool.grant(domain);
/// }
/// ```
///
/// A transmit pool does not show its pages, to be mapped as writable.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, pages: Pages, domain: &dyn Mapper) {
///     let _ = domain.map(pool.memory(), Access::Write);
/// }
/// ```
///
/// Pages that were mapped as writable do not become a transmit pool.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, pages: Pages, domain: &dyn Mapper) {
///     let _ = domain.map(&pages, Access::Write);
///     let _ = Pool::<DeviceReads>::new(pages);
/// }
/// ```
///
/// There is no fourth direction.
///
/// ```compile_fail,E0277
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, pages: Pages, domain: &dyn Mapper) {
///     enum Anything {}
///     impl Direction for Anything {
///         const ACCESS: Access = Access::ReadWrite;
///     }
/// }
/// ```
pub struct Permissions;

/// One thread at a time fills a transmit pool.
///
/// ```
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, slots: Slots<DeviceReads>, received: Pool<DeviceWrites>) {
///     std::thread::spawn(move || slots.write(0, 0, &[1]));
///     let _ = (received.clone(), received.part(0, 4096));
/// }
/// ```
///
/// Its slots cannot be shared.
///
/// ```compile_fail,E0277
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, slots: Slots<DeviceReads>, received: Pool<DeviceWrites>) {
///     std::thread::scope(|scope| drop(scope.spawn(|| slots.write(0, 0, &[1]))));
/// }
/// ```
///
/// There is no second handle from which to make more.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, slots: Slots<DeviceReads>, received: Pool<DeviceWrites>) {
///     let _ = pool.clone();
/// }
/// ```
///
/// A part would be one too.
///
/// ```compile_fail,E0277
/// # use ringfence_base::*;
/// fn attempt(pool: Pool<DeviceReads>, slots: Slots<DeviceReads>, received: Pool<DeviceWrites>) {
///     let _ = pool.part(0, 4096);
/// }
/// ```
pub struct OneWriter;

/// A take-over of the IOMMU, or the choice of none, consumes the token.
///
/// ```
/// # use ringfence_base::*;
/// # use ringfence_iommu::*;
/// # use std::sync::Arc;
/// fn attempt(token: IommuToken, table: FirmwareTable, bus: &dyn Topology, machine: Arc<dyn Machine>) {
///     let _ = Iommu::enable(token, &table, bus, &Options::default());
/// }
/// ```
///
/// Translation cannot be turned off afterwards.
///
/// ```compile_fail,E0382
/// # use ringfence_base::*;
/// # use ringfence_iommu::*;
/// # use std::sync::Arc;
/// fn attempt(token: IommuToken, table: FirmwareTable, bus: &dyn Topology, machine: Arc<dyn Machine>) {
///     let _ = Iommu::enable(token, &table, bus, &Options::default());
///     let _ = Iommu::bypass(token, &table, bus);
/// }
/// ```
///
/// The token cannot be copied.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use ringfence_iommu::*;
/// # use std::sync::Arc;
/// fn attempt(token: IommuToken, table: FirmwareTable, bus: &dyn Topology, machine: Arc<dyn Machine>) {
///     let _ = Iommu::bypass(token.clone(), &table, bus);
/// }
/// ```
///
/// The type that gave anyone a permit is gone.
///
/// ```compile_fail,E0433
/// # use ringfence_base::*;
/// # use ringfence_iommu::*;
/// # use std::sync::Arc;
/// fn attempt(token: IommuToken, table: FirmwareTable, bus: &dyn Topology, machine: Arc<dyn Machine>) {
///     let _ = Unconfined::take_over(machine, None);
/// }
/// ```
pub struct OneTakeOver;

/// Time and registers come from the platform.
///
/// ```
/// # use ringfence_base::*;
/// # use std::time::Duration;
/// fn attempt(platform: Platform, pages: Pages) {
///     let _ = platform.clock().spin_until(Duration::ZERO, || true);
/// }
/// ```
///
/// There is no clock that stands still.
///
/// ```compile_fail,E0433
/// # use ringfence_base::*;
/// # use std::time::Duration;
/// fn attempt(platform: Platform, pages: Pages) {
///     let _ = Clock::new(VirtualTime::new(Duration::ZERO));
/// }
/// ```
///
/// Memory does not pose as registers.
///
/// ```compile_fail,E0599
/// # use ringfence_base::*;
/// # use std::time::Duration;
/// fn attempt(platform: Platform, pages: Pages) {
///     let _ = Mmio::in_memory(pages);
/// }
/// ```
pub struct TestDoubles;
