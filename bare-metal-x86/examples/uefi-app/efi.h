// The little of the UEFI specification that the application uses. EDK II's <Uefi.h> and gnu-efi's
// <efi.h> have the same names.

#ifndef EFI_H
#define EFI_H

#define EFIAPI __attribute__((ms_abi))
#define EFI_SUCCESS 0
#define EFI_UNSUPPORTED (1ULL << 63 | 3)
#define TPL_HIGH_LEVEL 31

typedef unsigned short CHAR16;
typedef unsigned long long UINT64, UINTN, EFI_STATUS, EFI_TPL;
typedef void *EFI_HANDLE;

typedef struct {
    UINT64 Signature;
    unsigned int Revision, HeaderSize, CRC32, Reserved;
} EFI_TABLE_HEADER;

// Each table ends here at the last member that is needed.

typedef struct EFI_SIMPLE_TEXT_OUTPUT_PROTOCOL {
    void *Reset;
    EFI_STATUS(EFIAPI *OutputString)(struct EFI_SIMPLE_TEXT_OUTPUT_PROTOCOL *This, CHAR16 *String);
} EFI_SIMPLE_TEXT_OUTPUT_PROTOCOL;

typedef struct {
    EFI_TABLE_HEADER Hdr;
    EFI_TPL(EFIAPI *RaiseTPL)(EFI_TPL NewTpl);
    void(EFIAPI *RestoreTPL)(EFI_TPL OldTpl);
} EFI_BOOT_SERVICES;

typedef struct {
    EFI_TABLE_HEADER Hdr;
    CHAR16 *FirmwareVendor;
    unsigned int FirmwareRevision;
    EFI_HANDLE ConsoleInHandle;
    void *ConIn;
    EFI_HANDLE ConsoleOutHandle;
    EFI_SIMPLE_TEXT_OUTPUT_PROTOCOL *ConOut;
    EFI_HANDLE StandardErrorHandle;
    EFI_SIMPLE_TEXT_OUTPUT_PROTOCOL *StdErr;
    void *RuntimeServices;
    EFI_BOOT_SERVICES *BootServices;
} EFI_SYSTEM_TABLE;

#endif
